"""What a catalogue paper needs: completeness, reliability, source counts and a cross-check."""
