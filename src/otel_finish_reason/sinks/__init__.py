"""Where a call goes once it has its record: the audit file, spans, metrics and its trace's root."""
