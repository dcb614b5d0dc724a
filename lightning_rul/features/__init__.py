"""From raw readings to the network's channels."""
