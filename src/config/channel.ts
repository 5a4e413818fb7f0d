/** The client's end of a connection to a server in this process. A transport of the MCP SDK is one. */
export interface Channel {
  start(): Promise<void>;
  send(message: object): Promise<void>;
  close(): Promise<void>;
  onmessage?(message: object): void;
  onclose?(): void;
}
