import charset_normalizer as charset_normalizer
import distributed as distributed
import h5py as h5py
import numba as numba
import numpy
import openpyxl as openpyxl
import pandas as pandas
import psutil as psutil
import scipy as scipy
import sklearn as sklearn
import skrf as skrf

from .calibration.forward.devices import designed as designed
from .calibration.forward.devices import port_counts as port_counts
from .calibration.result import Calibration as Calibration
from .calibration.result import NetworkCalibration as NetworkCalibration
from .calibration.result import Retrim as Retrim
from .chip.device import Chip as Chip
from .chip.input_stage import as_designed as as_designed
from .chip.input_stage import load_chip as load_chip
from .files.dialect import MISSING as MISSING
from .files.dialect import is_number as is_number
from .files.documents import Record as Record
from .files.documents import parse as parse
from .files.documents import read_document as read_document
from .files.table import Table as Table
from .files.table import listed as listed
from .files.table import listed_lines as listed_lines
from .files.table import read_table as read_table
from .files.table import table_text as table_text
from .files.table import write_table as write_table
from .interop.gdsfactory_cell import array_component as array_component
from .interop.s_parameters import write_touchstone as write_touchstone
from .interop.sax_models import array_model as array_model
from .interop.sax_models import circuit_of as circuit_of
from .interop.sax_models import coupled_guides_model as coupled_guides_model
from .interop.sax_models import fibre_coupler_model as fibre_coupler_model
from .interop.sax_models import route_model as route_model
from .lab.classifying import calibration_column as calibration_column
from .lab.classifying import calibration_name as calibration_name
from .lab.classifying import drawn_stage_near as drawn_stage_near
from .lab.classifying import is_bench_column as is_bench_column
from .lab.classifying import measured_class_powers as measured_class_powers
from .lab.classifying import measurement_notes as measurement_notes
from .lab.classifying import row_settings as row_settings
from .lab.classifying import stage_for_settings as stage_for_settings
from .lab.classifying import stage_of as stage_of
from .lab.heater_table import DRIVE_UNITS as DRIVE_UNITS
from .lab.heater_table import drives_within_ratings as drives_within_ratings
from .lab.heater_table import has_heater_drives as has_heater_drives
from .lab.heater_table import heater_columns as heater_columns
from .lab.heater_table import on_bench as on_bench
from .lab.heater_table import ratings_of as ratings_of
from .lab.heater_table import read_resistances as read_resistances
from .lab.heater_table import resistance_columns as resistance_columns
from .lab.lab_work import require_no_lab_work as require_no_lab_work
from .lab.manifest import files_of as files_of
from .lab.probe_table import Probes as Probes
from .lab.probe_table import blank_powers as blank_powers
from .lab.probe_table import has_outputs as has_outputs
from .lab.probe_table import label_column as label_column
from .lab.probe_table import output_columns as output_columns
from .lab.probe_table import write_simulated as write_simulated
from .lab.virtual import filled_in as filled_in
from .layout.checks.drc import write_markers as write_markers
from .layout.checks.verification import SHARED_MODEL_NOTE as SHARED_MODEL_NOTE
from .layout.checks.verification import Verification as Verification
from .layout.checks.verification import verify_designs as verify_designs
from .layout.conventions import PDK as PDK
from .layout.export import ESTIMATES_NOTE as ESTIMATES_NOTE
from .layout.export import Export as Export
from .layout.export import default_stage as default_stage
from .layout.export import export_chip as export_chip
from .layout.gds_files import LIBRARY_NAME as LIBRARY_NAME
from .layout.gds_files import write_library as write_library
from .layout.ports import Sidecars as Sidecars
from .layout.ports import outdated_by_export as outdated_by_export
from .layout.recipe import Design as Design
from .layout.recipe import DieOptions as DieOptions
from .layout.recipe import read_recipe as read_recipe
from .models.columns import label_among as label_among
from .models.datasets import describe_inputs as describe_inputs
from .models.datasets import labelled_rows as labelled_rows
from .models.datasets import load_samples as load_samples
from .models.datasets import open_table as open_table
from .models.extrapolation import far_rows as far_rows
from .models.iqc import IQCRecord as IQCRecord
from .models.lattice_classifier import LatticeRecord as LatticeRecord
from .models.measurement import network_in as network_in
from .models.measurement import predictor_of as predictor_of
from .models.metrics import Assessment as Assessment
from .models.metrics import assess as assess
from .models.metrics import table_facts as table_facts
from .models.network import NetworkRecord as NetworkRecord
from .models.qcn import QCNRecord as QCNRecord
from .models.saved_qcn import SavedQCN as SavedQCN
from .models.validation import Validation as Validation
from .models.validation import validate as validate
from .report.calibration import write_calibration_report as write_calibration_report
from .report.calibration import write_refusal_report as write_refusal_report
from .report.calibration import write_structures_report as write_structures_report
from .report.chip import accuracy_section as accuracy_section
from .report.chip import chip_png as chip_png
from .report.chip import chip_section as chip_section
from .report.chip import sites_section as sites_section
from .report.die import die_section as die_section
from .report.margins import checked_formats as checked_formats
from .report.margins import tolerance_section as tolerance_section
from .report.model import model_png as model_png
from .report.model import model_section as model_section
from .report.model import network_section as network_section
from .report.modes import plot_modes as plot_modes
from .report.page import Grid as Grid
from .report.page import Section as Section
from .report.page import write_page as write_page
from .report.text import details as details
from .simulation.margins import Tolerance as Tolerance
from .solver.arrays import Complex as Complex
from .solver.arrays import Real as Real
from .solver.arrays import random_states as random_states
from .studies.reproduction import reproduce as reproduce
from .studies.reproduction import shown_cells as shown_cells
from .synthesis.designer import platform_for as platform_for
from .waveguides.bounds import choose_bounds as choose_bounds
from .waveguides.platform import built_in_platforms as built_in_platforms
from .waveguides.platform import plan_platform as plan_platform
from .waveguides.platform import tables_path as tables_path
from .waveguides.table_error import compare_modes as compare_modes
from .waveguides.table_error import require_accurate_tables as require_accurate_tables
from .waveguides.tabulation import build_tables as build_tables
from .waveguides.validity import count_te_modes as count_te_modes
from .waveguides.validity import require_uncoupled_ends as require_uncoupled_ends
from .waveguides.validity import require_usable_guides as require_usable_guides

np = numpy
