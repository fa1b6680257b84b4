"""Engagement, the follow law, the gimbal and the gate."""
