"""Tell which model made a profiler trace."""
