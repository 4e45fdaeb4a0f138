"""Pictures, sounds, floats and labelled sets."""
