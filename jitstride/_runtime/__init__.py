"""The one home of JIT policy: decorators, the disk cache, threads and work splitting."""
