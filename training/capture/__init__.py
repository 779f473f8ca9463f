"""Records a zoo entry under the profiler."""
