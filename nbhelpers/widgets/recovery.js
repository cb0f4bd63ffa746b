// A model that takes over 2 s to start is still drawn, but anywidget then rejects every message that the kernel sends
// to it. In that case, hand the messages to the ipywidgets class that it extends, and ask for the state again.
async function recoverFromMissedStart(model) {
  const whole = await model.widget_manager.get_model(model.get("_own_id"));
  try {
    await whole._handle_comm_msg?.({ content: { data: { method: "none" } } });
  } catch (error) {
    console.warn("nbhelpers: recovering from a slow start.", error);
    const base = Object.getPrototypeOf(Object.getPrototypeOf(whole));
    whole.comm?.on_msg(base._handle_comm_msg.bind(whole));
    whole.comm?.send({ method: "request_state" }, {});
  }
}
