from archive.writer import copy_database as copy_database
