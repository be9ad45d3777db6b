"""The Python API: the models as scikit-learn estimators, and a workspace's tables as DataFrames."""

from oncorisk.jobs.notebook.lasso import RepeatedLasso
from oncorisk.jobs.notebook.manifold import PrognosisManifold
from oncorisk.jobs.notebook.sequence import LSTMD, histories
from oncorisk.jobs.notebook.tables import Tables
from oncorisk.jobs.notebook.tagger import PhenotypeTagger

__all__ = ["LSTMD", "PhenotypeTagger", "PrognosisManifold", "RepeatedLasso", "Tables", "histories"]
