/** Whether a host name or an address, in brackets or not, is this machine's loopback. */
export const isLoopback = (host: string): boolean => /^(?:localhost|127(?:\.\d{1,3}){3}|::1|\[::1\])$/.test(host);
