// The order of two integers, or of two floats. NaN comes after every number.
//
// INTEGERS  whether an Element is an integer
#define COMES_BEFORE(a, b) ((a) < (b) || ((a) == (a) && (b) != (b)))

#if INTEGERS
typedef long Element;
#else
typedef float Element;
#endif
