# A Raspberry Pi 5 with a fixed Camera Module 3, and the autopilot on the header's UART.
# Run `sudo onboard-check` after every change. Files named here are found beside this one.

authority: look               # observe, then look (yaw only), then follow: a flight at each.

camera:
  source: picamera2           # picamera2:1 for the second connector's camera.
  width: 1280
  height: 720
  fps: 30
  # sensor_size: [2304, 1296] # By default, the mode with the widest view that reaches this rate.

lens:
  hfov_deg: 66                # The standard lens; the wide one is 102. Replace this line with
  # calibration: lens.yaml    # this one after `onboard calibrate lens`.

mount:
  # pitch_deg: -30            # Required: measure it with the aircraft level. Negative is down.
  offset_m: [0, 0, 0]         # From the autopilot: forward, right, down.
  delay_s: 0                  # This camera stamps the exposure itself.
  rolling_shutter_s: 0.017

link:
  url: /dev/ttyAMA0,921600    # Needs dtparam=uart0=on. /dev/serial0 is the debug connector.
  # rc_channel: 7             # A three-position switch: cancel, select the centre, engage.
  # video_url: rtsp://192.168.144.10:8554/main  # Told to the ground station; not served from here.

follow:
  style: trail                # Or bearing, alongside, lead, angle, orbit.
  # distance_m: 25            # Left unset, each stays as it was at engagement,
  # height_m: 20              # but a height under 17 m rises to that.

limits:
  max_speed_mps: 8
  min_height_m: 10            # Above the ground. Raise it to clear trees and wires.
  min_distance_m: 15
  fence_radius_m: 300

# terrain: terrain.tif        # Without it, slopes are known only once they are seen.

console:
  host: 127.0.0.1             # 0.0.0.0 admits a phone or laptop on the aircraft's network.
  port: 8080

record:
  folder: flights             # In /var/lib/onboard, for the installed service.
