"""Naive NumPy twins of the solvers, written from the equations and sharing no code with them."""

from reference import batch, online

TWINS = {
    "lstd": batch.lstd,
    "pdbg": batch.pdbg,
    "saga": batch.saga,
    "svrg": batch.svrg,
    "svrg-aa": batch.svrg_aa,
    "td-svrg": batch.td_svrg,
    "td": online.td,
    "gtd2": online.gtd2,
    "tdc": online.tdc,
    "tdrc": online.tdrc,
    "ilstd": online.ilstd,
}
