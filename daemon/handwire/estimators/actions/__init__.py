"""What a hand that has been found is doing: its gesture, and its contact with objects."""
