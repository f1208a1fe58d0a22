#pragma once

#include "gramscope/context.hpp"
#include "gramscope/doctor.hpp"
#include "gramscope/error.hpp"
#include "gramscope/files.hpp"
#include "gramscope/matrix.hpp"
#include "gramscope/pca.hpp"
#include "gramscope/results.hpp"
#include "gramscope/source.hpp"
#include "gramscope/walk.hpp"
