// CuPy's complex type needs only this of Thrust, whose own header needs a CUDA compiler.
#pragma once
#define THRUST_NAMESPACE_BEGIN namespace thrust {
#define THRUST_NAMESPACE_END }
