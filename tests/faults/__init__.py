"""What goes wrong around a command, and what must not depend on its surroundings."""
