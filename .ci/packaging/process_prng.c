// Packages written in Rust need this function of bcryptprimitives.dll, which Wine 8 lacks.
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void* into, ULONG size);

__declspec(dllexport) BOOL ProcessPrng(BYTE* into, SIZE_T size) { return SystemFunction036(into, size); }
