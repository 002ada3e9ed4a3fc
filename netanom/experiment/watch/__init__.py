"""The job behind `detect`: a detector on measured traffic, its alarms and incidents, and the folder that keeps them."""
