"""Running a staged setup: one answer, a chat, a server, or any program."""
