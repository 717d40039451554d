"""What a failed comparison leaves behind, and how to look at it without the device."""
