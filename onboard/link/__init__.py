"""MAVLink: the protocol, and the transports that carry it."""
