"""The objects that users hold. They cast frames, delegate and label."""
