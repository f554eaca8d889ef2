"""Why a function fails: its smallest failing input, a snippet, and the convention that it follows."""
