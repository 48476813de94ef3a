#!/usr/bin/env python
"""Django's commands for a checkout. An installed Jobdeck has them as `jobdeck manage`."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    execute_from_command_line(sys.argv)
