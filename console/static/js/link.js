// The live connection. It reconnects by itself, and knows when the server has gone quiet.

import { get, token, unpack } from "./api.js";

const SILENT_MS = 1300;
const RETRY_MS = 1000;

export class Link {
  #handlers;
  #socket;
  #wishes = {};
  #heardAt = performance.now();
  #turns = {};
  #refused = false;

  /** `handlers` has a function for each channel, and `lost`, which is called while nothing comes. */
  constructor(handlers) {
    this.#handlers = handlers;
    this.#connect();
    setInterval(() => {
      if (performance.now() - this.#heardAt > SILENT_MS) handlers.lost({ refused: this.#refused });
    }, 200);
  }

  wish(wishes) {
    this.#wishes = wishes;
    send(this.#socket, { wishes });
  }

  #connect() {
    const address = `${location.origin.replace("http", "ws")}/api/live?${new URLSearchParams({ token })}`;
    const socket = (this.#socket = new WebSocket(address));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.wish(this.#wishes);
    socket.onmessage = ({ data }) => this.#receive(socket, unpack(data));
    socket.onclose = async () => {
      this.#heardAt = -Infinity;
      this.#refused = await get("station").then(
        () => false,
        (error) => error.status === 401,
      );
      setTimeout(() => this.#connect(), RETRY_MS);
    };
  }

  // One channel's packets are shown in order. The server sends more only as they are acknowledged.
  #receive(socket, packet) {
    const { channel } = packet;
    this.#heardAt = performance.now();
    this.#turns[channel] = Promise.resolve(this.#turns[channel])
      .then(() => this.#handlers[channel](packet))
      .catch(reportError)
      .finally(() => send(socket, { shown: channel }));
  }
}

function send(socket, message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}
