"""Reads a back end's refusal, in any API: whose fault it is, and what might work instead."""
