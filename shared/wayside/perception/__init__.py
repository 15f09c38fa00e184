"""The three-task driving model: vehicle boxes, drivable area and lane lines."""
