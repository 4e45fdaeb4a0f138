"""Makes the wheels, the tarball and an installed prefix. It needs only the standard library and cargo."""
