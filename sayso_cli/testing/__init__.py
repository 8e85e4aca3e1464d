"""A real server inside an adopter's tests."""
