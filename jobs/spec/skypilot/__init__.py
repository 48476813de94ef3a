"""SkyPilot's task files. `task_file` finds the tasks, and `task` rewrites each as a job file, with its `resources`."""
