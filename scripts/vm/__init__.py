"""The parts of scripts/test-vm."""
