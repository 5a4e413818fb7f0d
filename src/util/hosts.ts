import { isIP } from "node:net";

/** Whether a host name or an address, in brackets or not, is this machine's loopback. */
export const isLoopback = (host: string): boolean =>
  ["localhost", "::1", "[::1]"].includes(host) || (isIP(host) === 4 && host.startsWith("127."));
