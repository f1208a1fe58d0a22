#pragma once
#include <thrust/transform_reduce.h>
