"""The HTTP service: the interface, the queue, the worker process and the LAN."""
