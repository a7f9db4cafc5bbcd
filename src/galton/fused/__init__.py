"""A whole pass as one compiled loop, which reads each row once and never needs the GIL."""
