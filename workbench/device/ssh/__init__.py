"""Linux boards that are reached through the `ssh` on this computer."""
