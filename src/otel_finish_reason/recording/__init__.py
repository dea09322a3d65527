"""The recorder, which every observation of a call goes through, and what users tell it: options and scopes."""
