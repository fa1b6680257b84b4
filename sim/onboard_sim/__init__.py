"""A simulated world, camera and autopilot for onboard to fly in."""
