from .cooperation.api import cooperate as cooperate
from .runs.folder import InputError as InputError
from .studies import reproduce as reproduce
