// A WebSocket that reconnects, and that notices a silent connection: the portal speaks every five seconds,
// if only to say `null`.

const SILENCE_MS = 15000;
const LONGEST_RETRY_MS = 5000;

/** `path` is asked at each connection, so it can carry a cursor. Returns a function that closes for good. */
export function keepConnected(path, onMessage, onLost) {
  let socket, timer;
  let retryMs = 250;

  function close() {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function lost() {
    close();
    timer = setTimeout(connect, retryMs);
    retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS);
    onLost();
  }

  function connect() {
    socket = new WebSocket(location.origin.replace("http", "ws") + path());
    timer = setTimeout(lost, SILENCE_MS);
    socket.onclose = lost;
    socket.onmessage = (event) => {
      clearTimeout(timer);
      timer = setTimeout(lost, SILENCE_MS);
      retryMs = 250;
      onMessage(JSON.parse(event.data));
    };
  }

  connect();
  return close;
}
