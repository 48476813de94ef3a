"""`collector` reads each container's output, `parser` turns it into lines, and `store` keeps them."""
