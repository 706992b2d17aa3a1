"""Tests that the current code keeps the databases and the public names of each release."""
