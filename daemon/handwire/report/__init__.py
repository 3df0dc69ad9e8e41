"""`report`: left and right hand use over a day of footage."""
