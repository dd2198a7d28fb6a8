"""The event-driven cluster simulator."""
