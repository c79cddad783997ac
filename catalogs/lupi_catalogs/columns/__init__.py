"""The columns of a catalogue, and how each is made from the archive's."""
