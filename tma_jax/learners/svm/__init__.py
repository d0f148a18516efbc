"""Metric learning by support vector machines: PCML, NCML, doublet-SVM and triplet-SVM."""

from tma_jax.learners.svm.fit import SVMResult, SVMSettings, Tuples, fit_svm, fit_svm_path

__all__ = ["SVMResult", "SVMSettings", "Tuples", "fit_svm", "fit_svm_path"]
