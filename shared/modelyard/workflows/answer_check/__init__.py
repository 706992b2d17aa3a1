"""The answer check: have another model verify an answer, and retry or escalate if it fails."""
