"""A real server inside an adopter's tests, and the stand-ins that the demo and drill use too."""
