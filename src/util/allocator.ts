/** glibc takes no block of more than 32 MiB as a measure. */
const BLOCK = 31 * 2 ** 20;
let hasAsked = false;

/**
 * Large messages pass through buffers that each collection frees, and glibc returns that memory to the system, only to
 * fault it in again. It keeps twice the size of the largest block that was ever freed, so this frees one, untouched. Large
 * results then pass 1.2 to 1.5 times as fast in a virtual machine, and up to 62 MiB stay resident after them.
 */
export function keepFreedMemory(): void {
  if (!hasAsked) Buffer.allocUnsafeSlow(BLOCK);
  hasAsked = true;
}
