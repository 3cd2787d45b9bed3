from .runs.folder import InputError as InputError
