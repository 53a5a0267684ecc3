"""Working out how a folder that someone staged by hand is started."""
